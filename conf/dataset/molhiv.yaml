name: molhiv
reader: ogb
