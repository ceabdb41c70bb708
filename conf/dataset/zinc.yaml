name: zinc
reader: zinc
