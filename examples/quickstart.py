"""Scale and score inside lazy queries, on the New York flights of 2013."""

import math

import polars as pl
import polars.selectors as cs
from flights import load_flights
from sklearn.metrics import root_mean_squared_error, root_mean_squared_log_error

import polars_scale  # noqa: F401  (registers .scale and .metrics)

pl.Config(tbl_rows=20, float_precision=4, tbl_hide_dataframe_shape=True)
flights = load_flights()

print("Three columns, scaled by the median and IQR of each airport:")
columns = cs.by_name("dep_delay", "air_time", "distance")
print(flights.select("origin", columns.scale.robust().over("origin")).head(5).collect())

print("\nThe skew of the delays, before and after a fitted Yeo-Johnson transform:")
delays = cs.ends_with("_delay")
before = flights.select(pl.lit("before").alias("skew"), delays.skew())
after = flights.select(pl.lit("after").alias("skew"), delays.scale.yeo_johnson().skew())
print(pl.concat([before, after]).collect())

print("\nAir time predicted as 18 minutes plus the distance at 475 mph, scored per carrier:")
predicted = flights.with_columns(prediction=18 + pl.col("distance") / 475 * 60)
truth = pl.col("air_time")  # null for cancelled flights, which are left out
scores = (
    predicted.group_by("carrier")
    .agg(rmse=truth.metrics.rmse("prediction"), rmsle=truth.metrics.rmsle("prediction"))
    .sort("rmsle")
    .collect()
)
print(scores)

for carrier, rmse, rmsle in scores.rows():
    pair = predicted.filter(carrier=carrier).select(truth, "prediction").drop_nulls().collect()
    assert math.isclose(rmse, root_mean_squared_error(*pair))
    assert math.isclose(rmsle, root_mean_squared_log_error(*pair))
print(f"All {len(scores)} carriers' scores equal scikit-learn's.")
