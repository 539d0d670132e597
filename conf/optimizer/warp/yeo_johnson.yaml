# The likeliest of five Yeo-Johnson power transforms.
_target_: bolab.searchers.gp.warps.YeoJohnson
