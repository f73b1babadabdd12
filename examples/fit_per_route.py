"""Fit per route on the past, train one model on the scaled target, and score the future."""

import polars as pl
from flights import load_flights
from sklearn.ensemble import HistGradientBoostingRegressor

import polars_scale as ps

pl.Config(tbl_rows=20, float_precision=3, tbl_hide_dataframe_shape=True, tbl_cols=-1)
flights = load_flights().drop_nulls("air_time").with_columns(date=pl.date("year", "month", "day"))
is_past = pl.col("date") < pl.date(2013, 10, 1)

# On this scale, 0 is a route's usual air time and 1 is one standard deviation slower.
scaler = ps.fit(
    flights.filter(is_past),
    ps.step("air_time").log(),
    ps.step("dep_delay").yeo_johnson(),
    ps.step("air_time").standard(),
    by=["origin", "dest"],
    unseen="null",
)
print(scaler)

# The winds change slowly, so yesterday's flights to the same place say much about today's.
scaled = scaler.transform(flights, suffix="_scaled")
yesterday = scaled.group_by("dest", date=pl.col("date") + pl.duration(days=1)).agg(
    yesterday=pl.col("air_time_scaled").mean()
)
table = scaled.join(yesterday, on=["dest", "date"], how="left", maintain_order="left").collect()
train, test = table.filter(is_past), table.filter(~is_past)

features = ["yesterday", "dep_delay_scaled", "sched_dep_time"]
model = HistGradientBoostingRegressor(random_state=0).fit(train[features], train["air_time_scaled"])
predictions = test.with_columns(model=model.predict(test[features]), route_mean=0).with_columns(
    scaler.inverse_expr("air_time", pl.col("model", "route_mean"))
)

print("\nIn minutes, from October on. n_missing counts the flights on new routes:")
print(
    predictions.metrics.report("air_time", ["model", "route_mean"], by="origin", missing="common")
)
