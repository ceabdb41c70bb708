# ReIGN(2): a layer of your own, as a list of terms. These make a small SUN.
name: reign
_target_: ngnn.nn.ReIGN
terms:
  - {term: HL}
  - {term: VGL, reduce: mean}
  - {term: Rs}
  - {term: Rv}
  - {term: HG, reduce: mean}
  - {term: I, target: diagonal}
