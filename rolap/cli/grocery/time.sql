INSERT INTO time
SELECT strftime(day, '%Y%m%d')::INTEGER, day, week(day), isoyear(day), month(day), quarter(day), year(day)
FROM generate_series(make_date($first_year, 1, 1), make_date($last_year, 12, 31), INTERVAL 1 DAY) AS days(day);
