# Knowledge gradient.
_target_: botorch.acquisition.qKnowledgeGradient
num_fantasies: 16
