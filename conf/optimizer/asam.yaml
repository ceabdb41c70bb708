name: asam
