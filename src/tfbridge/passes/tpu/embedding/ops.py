"""The names of the embedding ops."""

RECEIVE_ACTIVATIONS = "tf.RecvTPUEmbeddingActivations"
SEND_GRADIENTS = "tf.SendTPUEmbeddingGradients"
