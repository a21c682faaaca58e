"""The names that archives give to the parts of a split."""

SPLIT_COLUMN = "split"
PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PART_ORDER = ("train", "validation", "test")
