"""Pictures, as the scores that a linear head gives to what a pretrained network sees in them."""
