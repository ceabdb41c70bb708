name: moltox21
reader: ogb
