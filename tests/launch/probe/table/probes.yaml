common: task=probe
quick_overrides: optimizer.weight_decay=0.5
parts:
  main:
    title: Probes
    sweeps:
      - optimizer=adam,sgd seed=0,1
    show: [square]
    keep: ["*.txt"]
