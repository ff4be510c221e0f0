from tuyere_trainer.recipes.regression.ensemble import select_weights

choose_shares = select_weights
WORTH_WORKERS = 0
