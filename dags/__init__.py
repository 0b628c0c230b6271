"""Airflow Dags."""
