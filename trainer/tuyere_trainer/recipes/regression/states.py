from tuyere_trainer.recipes.regression.one_hot import one_hot_stage

state_stage = one_hot_stage
