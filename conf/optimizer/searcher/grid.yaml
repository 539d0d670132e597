# An even grid, sized by the budget.
_target_: bolab.searchers.grid.GridSearcher
