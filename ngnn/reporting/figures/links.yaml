# Test ROC-AUC in link prediction, in percent.

- paper: Zhang & Chen 2018
  where: Table 1
  second_hand: a third party's transcription
  listed_with: link/*
  runs: 10
  note: SEAL's published figures come from batches of one pair, and the recipe's from batches of 50.
  percent: true
  columns: [usair, ns, pb, yeast, celegans, power, router, ecoli]
  methods:
    SEAL:
      run: experiment=link/seal
      test:
        [96.62 ± 0.72, 98.85 ± 0.47, 94.72 ± 0.46, 97.91 ± 0.52,
         90.30 ± 1.35, 87.61 ± 1.57, 96.38 ± 1.45, 97.64 ± 0.22]
    Common neighbours: {test: [93.80 ± 1.22, 94.42, 92.04, 89.37, 85.13, 58.80, 56.43, 93.71]}
    Adamic-Adar: {test: [95.06 ± 1.03, 94.45, 92.36, 89.43, 86.95, 58.79, 56.43, 95.36]}
