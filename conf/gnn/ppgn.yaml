# Provably powerful graph network, the 3-WL encoder.
name: ppgn
_target_: ngnn.nn.PPGN
layers: 1
