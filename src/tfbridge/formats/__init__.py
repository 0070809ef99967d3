"""TensorFlow's files: reading, writing, importing and exporting."""
