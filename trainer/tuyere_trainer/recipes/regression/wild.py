from tuyere_trainer.recipes.regression.outliers import without_outliers

without_wild = without_outliers
