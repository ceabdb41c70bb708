name: damped
_target_: outside.Damped
