# Joint entropy search: what a trial would tell of the optimum and its value.
_target_: botorch.acquisition.joint_entropy_search.qJointEntropySearch
