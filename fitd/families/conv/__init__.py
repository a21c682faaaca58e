"""`cnn`: small convolutional networks, trained from scratch."""
