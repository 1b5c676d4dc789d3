"""TPC-DS's store sales, a star unlike the Star Schema Benchmark's, with reporting queries of our own.

The data comes from `tpcgen-cli` (`pip install tpcgen-cli`). Its foreign keys have NULLs, and its money is decimal.
"""

import subprocess
import sys
from pathlib import Path

TABLES = ["store_sales", "date_dim", "item", "store", "promotion", "household_demographics"]

_JOINS = {
    "d_": "JOIN date_dim ON ss_sold_date_sk = d_date_sk",
    "i_": "JOIN item ON ss_item_sk = i_item_sk",
    "s_": "JOIN store ON ss_store_sk = s_store_sk",
    "p_": "LEFT JOIN promotion ON ss_promo_sk = p_promo_sk",
    "hd_": "JOIN household_demographics ON ss_hdemo_sk = hd_demo_sk",
}
_QUERIES = {
    "Profit by category": """
        SELECT i_category, i_class, sum(ss_net_profit) FROM {star} WHERE d_year = {year}
        GROUP BY ROLLUP (i_category, i_class) ORDER BY ALL""",
    "Growth by month": """
        SELECT d_year, d_moy, sum(ss_net_paid) - lag(sum(ss_net_paid), 12) OVER (ORDER BY d_year, d_moy)
        FROM {star} WHERE d_year >= {year} - 1 GROUP BY d_year, d_moy ORDER BY ALL""",
    "Best brands": """
        SELECT i_brand, sum(ss_ext_sales_price) AS revenue FROM {star} WHERE d_year = {year} AND d_moy = 11
        GROUP BY i_brand ORDER BY revenue DESC, i_brand LIMIT 20""",
    "Stores by weekday": """
        SELECT s_store_name, d_day_name, avg(ss_quantity), count(*) FROM {star} WHERE d_year = {year}
        GROUP BY CUBE (s_store_name, d_day_name)""",
    "Shoppers by quarter": """
        SELECT d_qoy, count(DISTINCT ss_customer_sk) FROM {star} WHERE d_year = {year} GROUP BY ROLLUP (d_qoy)""",
    "Share of promotions": """
        SELECT i_category, sum(ss_net_paid) FILTER (WHERE p_channel_email = 'Y') / sum(ss_net_paid)
        FROM {star} WHERE d_year = {year} GROUP BY ALL""",
    "Spread by household": """
        SELECT hd_buy_potential, hd_vehicle_count, stddev(ss_sales_price), max(ss_sales_price)
        FROM {star} WHERE d_year <= {year} GROUP BY ALL""",
    "One week of one class": """
        SELECT d_date, sum(ss_quantity) FROM {star}
        WHERE d_date BETWEEN DATE '{year}-03-01' AND DATE '{year}-03-07' AND i_class = 'camping' GROUP BY ALL""",
}


def generate(folder: Path, scale: float) -> None:
    """Write a Parquet file for each table."""
    tool = Path(sys.executable).with_name("tpcgen-cli")
    options = [f"--scale-factor={scale:g}", f"--tables={','.join(TABLES)}", f"--output-dir={folder}"]
    subprocess.run([tool, "tpcds", "parquet", *options], check=True, capture_output=True)


def queries(year: int) -> dict[str, str]:
    """The data has the years 1998 to 2002."""

    def star(query: str) -> str:
        return " ".join(["store_sales", *(join for prefix, join in _JOINS.items() if f" {prefix}" in query)])

    return {name: " ".join(query.format(star=star(query), year=year).split()) for name, query in _QUERIES.items()}
