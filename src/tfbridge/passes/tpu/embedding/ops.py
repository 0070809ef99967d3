"""The names of the embedding ops."""

RECEIVE_ACTIVATIONS = "tf.RecvTPUEmbeddingActivations"
SEND_GRADIENTS = "tf.SendTPUEmbeddingGradients"
ENQUEUES = tuple(
    f"tf.EnqueueTPUEmbedding{kind}TensorBatch" for kind in ("Sparse", "Ragged", "Arbitrary")
)
