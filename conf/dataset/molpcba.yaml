name: molpcba
reader: ogb
