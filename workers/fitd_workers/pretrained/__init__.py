"""Getting pretrained encoders, and embedding a dataset with them."""
