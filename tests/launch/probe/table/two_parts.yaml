common: task=probe optimizer=adam,sgd
parts:
  main:
    title: One seed
    sweeps:
      - seed=0
  other:
    title: Another seed
    sweeps:
      - seed=1
