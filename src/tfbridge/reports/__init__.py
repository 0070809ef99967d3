"""What a model is made of, where its time goes, and how its answers compare with TensorFlow's."""
