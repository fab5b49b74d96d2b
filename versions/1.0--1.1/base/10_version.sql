\echo Use "ALTER EXTENSION repcoord UPDATE" to load this file. \quit

ALTER VIEW repcoord.catalog_version_1 RENAME TO catalog_version_2;
