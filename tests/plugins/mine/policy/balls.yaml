name: balls
_target_: outside.Balls
