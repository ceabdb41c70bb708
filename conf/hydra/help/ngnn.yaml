app_name: ngnn
template: |
  ngnn: reproduce, compare and extend subgraph GNNs.

  Usage: ngnn [GROUP=OPTION ...] [KEY=VALUE ...] [--multirun]      (or python train.py ...)

  A run takes one option on each of four axes:
    dataset       the graphs and their labels                       (default mutag)
    policy        how a graph becomes a bag of subgraphs            (default ego; none is a plain GNN)
    gnn           the network that runs on each subgraph            (default gin)
    aggregation   how subgraphs exchange information and are pooled (default nested)
  An experiment is a paper's recipe. You can still override any of its options and keys.

  Examples:
    ngnn dataset=csl policy.hops=4                    cross-validate Nested GIN; needs no download
    ngnn dataset=csl policy=none                      plain GIN, to compare
    ngnn dataset=zinc policy=ego_plus aggregation=dss DSS-GNN
    ngnn experiment=ngnn/tu dataset=proteins gnn=gcn  a recipe on other data, with another network
    ngnn -m gnn=gcn,gin seed=0,1,2 hydra/launcher=joblib hydra.launcher.n_jobs=2
                                                      six runs, two at a time
    ngnn -m hydra/sweeper=optuna gnn.width=32,64,128 'gnn.layers=range(2,6)'
                                                      a search on validation scores
    ngnn task=report                                  a leaderboard of everything in runs/
    ngnn task=table table=table4 'table.datasets=[mutag]'
                                                      one column of a published table
    ngnn dataset=smiles dataset.path=mine.csv 'dataset.targets=[activity]'
    ngnn task=predict checkpoint=runs/FOLDER dataset.path=new.csv

  To resume an interrupted command, run it again.

  Groups and their options:
  $APP_CONFIG_GROUPS
  Flags:
    --multirun, -m     run every combination of comma-separated values
    --cfg job          print every key with its value, instead of running; add --resolve to fill in
                       the values that depend on others
    --config-dir DIR   also look for options in DIR, such as DIR/gnn/mine.yaml for gnn=mine
    --hydra-help       Hydra's other flags

  The keys are explained in docs/configuration.md.
