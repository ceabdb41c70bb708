name: sr25
reader: sr25
