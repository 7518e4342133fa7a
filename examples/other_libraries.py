"""scikit-learn and SciPy on gpuc arrays. Run it with SCIPY_ARRAY_API=1, which both need."""

import sklearn
from scipy import special, stats
from sklearn.datasets import load_wine
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuc as xp

sklearn.set_config(array_api_dispatch=True)
x, y = map(xp.asarray, load_wine(return_X_y=True))
x_train, x_test, y_train, y_test = train_test_split(x, y, random_state=0)

model = make_pipeline(StandardScaler(), GaussianNB()).fit(x_train, y_train)
print(f"balanced accuracy: {balanced_accuracy_score(y_test, model.predict(x_test)):.3f}")

doubt = special.entr(model.predict_proba(x_test)).sum(axis=1)
print(f"mean entropy: {doubt.mean():.4f}")

alcohol = stats.ttest_ind(x[y == 0, 0], x[y == 1, 0])
print(f"t = {alcohol.statistic:.2f}, in an array of {type(alcohol.statistic).__module__}")
