name: ptc_mr
reader: tu
