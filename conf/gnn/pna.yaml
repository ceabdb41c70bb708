# Principal neighbourhood aggregation, without degree scalers.
name: pna
_target_: ngnn.nn.PNA
