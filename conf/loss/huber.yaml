name: huber
delta: 1.0
