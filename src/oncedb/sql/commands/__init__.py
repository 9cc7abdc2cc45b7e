"""Binding the statements that are not plain queries: definitions, changes to rows, COPY and DESCRIBE."""
