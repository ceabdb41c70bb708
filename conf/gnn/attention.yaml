# Graph attention with several heads, whose scores read edge features.
name: attention
_target_: ngnn.nn.Attention
