# @package _global_
# Every key keeps its usual default.
{}
