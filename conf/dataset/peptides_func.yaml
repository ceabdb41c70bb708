name: peptides_func
reader: peptides
