"""Send each question to the right team, from its text alone.

python examples/support_questions.py [FILE TARGET]    # with one column of text
"""

import sys
from itertools import product

from fitd import Client

client = Client()

if len(sys.argv) > 1:
    data, target = sys.argv[1:]
else:
    needs = {
        "cards": ["my card has not arrived", "I lost my card", "the card is blocked", "I forgot my PIN"],
        "payments": ["my transfer is late", "I was charged twice", "a payment was declined", "I want a refund"],
        "account": ["I cannot log in", "I have moved house", "my password is wrong", "I want to close my account"],
    }
    openings, endings = ["Hello,", "Help!", "Good morning,", "Sorry, but"], ["Thanks.", "What now?", "Please hurry."]
    cases = [(team, need) for team, some in needs.items() for need in some]
    rows = product(cases, openings, endings)
    data, target = [{"text": f"{start} {need}. {end}", "team": team} for (team, need), start, end in rows], "team"

job = client.train(client.upload(data), target)
print(job.summary)
print(f"test accuracy: {job.metrics.test.accuracy:.3f}")

questions = ["Still no sign of the card you posted me", "Why did you take the same payment twice?"]
answers = client.predict(job, [{job.spec.features[0]: question} for question in questions])
for question, answer in zip(questions, answers.predictions, strict=True):
    print(f"{answer}: {question}")
