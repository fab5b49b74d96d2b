-- Sample values of every built-in type.  Table every_type gets a column of each,
-- and one of its arrays; add_every_type(first) inserts rows with ids from there.

CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad');
CREATE DOMAIN price AS numeric(7, 2);
CREATE DOMAIN numbers AS int[];
CREATE TYPE reading AS (day date, took interval, ratio float8, mood mood);

CREATE TABLE sample (type text PRIMARY KEY, iceberg text, samples text[]);
INSERT INTO sample VALUES
	('boolean', 'boolean', '{t,f}'),
	('smallint', 'int', '{-32768,32767,0}'),
	('integer', 'int', '{-2147483648,2147483647}'),
	('bigint', 'long', '{-9223372036854775808,9223372036854775807}'),
	('oid', 'long', '{0,4294967295}'),
	('real', 'float', '{NaN,Infinity,-0,1e-45,1.0000001}'),
	('double precision', 'double', '{NaN,-Infinity,-0,5e-324,0.30000000000000004}'),
	('numeric(9,2)', 'decimal(9, 2)', '{-9999999.99,9999999.99,0,0.05}'),
	('numeric(18,18)', 'decimal(18, 18)', '{-0.999999999999999999,0.000000000000000001}'),
	('numeric(19,0)', 'decimal(19, 0)', '{-9999999999999999999,128,-129}'),
	('numeric(38,10)', 'decimal(38, 10)', ARRAY[repeat('9', 28) || '.9999999999', '-' || repeat('9', 28) || '.9999999999', '-1']),
	('numeric(39,0)', 'string', ARRAY[repeat('9', 39), 'NaN']),
	('numeric(5,-2)', 'string', '{12300}'),
	('numeric(2,5)', 'string', '{0.00012}'),
	('numeric', 'string', '{NaN,Infinity,1e-40,1.500}'),
	('date', 'date', '{2024-02-29,0044-03-15 BC,4713-01-01 BC,5874897-12-31}'),
	('time', 'time', '{00:00,23:59:59.999999}'),
	('timestamp', 'timestamp', '{2024-03-10 02:30,0001-01-01 BC,1969-12-31 23:59:59.999999,200000-01-01}'),
	('timestamptz', 'timestamptz', '{2024-02-01 03:04:05.678901+05:30,1883-11-18 12:00+00}'),
	('uuid', 'uuid', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,00000000-0000-0000-0000-000000000000}'),
	('bytea', 'binary', ARRAY['', '\x00ff5c27', '\x' || repeat('ff', 100)]),
	('text', 'string', ARRAY['', E'tab\t line\n back\\slash "żółć" 日本', repeat('日', 100), repeat('compressible ', 5000), 'NULL']),
	('varchar(5)', 'string', '{"ab  ",żółć}'),
	('character(4)', 'string', '{a,""}'),
	('"char"', 'string', '{a,"","\\377"}'),
	('name', 'string', '{pg_class,żółć}'),
	('timetz', 'string', '{23:59:59-03:30,24:00+00}'),
	('interval', 'string', '{-1 day +2 hours,-1 day -2 hours,-1 year +2 days -0.000001 seconds}'),
	('money', 'string', '{-1234.56,0}'),
	('json', 'string', ARRAY['{"b": 1,  "a": 2, "b": 3}', 'null']),
	('jsonb', 'string', ARRAY['{"a": [1.10, null]}', 'null']),
	('jsonpath', 'string', ARRAY['$.a[*] ? (@ > 2)']),
	('xml', 'string', ARRAY['<a>b</a>', 'text <b/>']),
	('bit(3)', 'string', '{101}'),
	('bit varying', 'string', '{10110,""}'),
	('inet', 'string', '{2001:db8::1/64,192.0.2.1}'),
	('cidr', 'string', '{192.0.2.0/24}'),
	('macaddr', 'string', '{08:00:2b:01:02:03}'),
	('macaddr8', 'string', '{08:00:2b:01:02:03:04:05}'),
	('point', 'string', ARRAY['(0.30000000000000004,-1e300)']),
	('line', 'string', ARRAY['{1,2,3}']),
	('lseg', 'string', ARRAY['[(0,0),(1,1)]']),
	('box', 'string', ARRAY['(1,1),(0,0)']),
	('path', 'string', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1))']),
	('polygon', 'string', ARRAY['((0,0),(1,1),(1,0))']),
	('circle', 'string', ARRAY['<(0,0),2>']),
	('tsvector', 'string', '{fat:2A rat:3}'),
	('tsquery', 'string', '{fat & !rat}'),
	('int4range', 'string', ARRAY['[1,3)', 'empty']),
	('int8range', 'string', ARRAY['(,9)']),
	('numrange', 'string', ARRAY['[1.50,2]']),
	('daterange', 'string', ARRAY['[2024-02-01,infinity)']),
	('tsrange', 'string', ARRAY['[2024-02-01,2024-03-01)']),
	('tstzrange', 'string', ARRAY['[2024-02-01 00:00+05,)']),
	('int4multirange', 'string', ARRAY['{[1,3),[7,)}', '{}']),
	('int8multirange', 'string', ARRAY['{[1,3)}']),
	('nummultirange', 'string', ARRAY['{[1.0,3]}']),
	('datemultirange', 'string', ARRAY['{[2024-02-01,)}']),
	('tsmultirange', 'string', ARRAY['{[2024-02-01,)}']),
	('tstzmultirange', 'string', ARRAY['{[2024-02-01 00:00+00,)}']),
	('pg_lsn', 'string', '{FFFFFFFF/FFFFFFFF}'),
	('pg_snapshot', 'string', ARRAY['10:20:10,14']),
	('txid_snapshot', 'string', ARRAY['10:20:10,14']),
	('xid', 'string', '{4294967295}'),
	('xid8', 'string', '{18446744073709551615}'),
	('cid', 'string', '{7}'),
	('tid', 'string', ARRAY['(1,2)']),
	('int2vector', 'string', '{1 2 3}'),
	('oidvector', 'string', '{1 2 3}'),
	('refcursor', 'string', '{portal}'),
	('aclitem', 'string', '{pg_monitor=rw/pg_monitor}'),
	('regclass', 'string', '{pg_class}'),
	('regcollation', 'string', ARRAY['"C"']),
	('regconfig', 'string', '{english}'),
	('regdictionary', 'string', '{simple}'),
	('regnamespace', 'string', '{public}'),
	('regoper', 'string', '{||/}'),
	('regoperator', 'string', ARRAY['+(integer,integer)']),
	('regproc', 'string', '{now}'),
	('regprocedure', 'string', ARRAY['abs(integer)']),
	('regrole', 'string', '{pg_monitor}'),
	('regtype', 'string', '{integer}'),
	('mood', 'string', '{so so,glad}'),
	('price', 'decimal(7, 2)', '{99.5}'),
	('numbers', 'list<int>', ARRAY['{1,NULL}', '{}']),
	('reading', 'string', ARRAY['(2024-02-01,-1 day -2 hours,0.30000000000000004,glad)', '(,,,)']);

-- A server that was built without libxml has the type, but takes no value of it.
DO $$
BEGIN
	PERFORM samples::xml[] FROM sample WHERE type = 'xml';
EXCEPTION WHEN feature_not_supported THEN
	UPDATE sample SET samples = '{}' WHERE type = 'xml';
END
$$;

DO $$
BEGIN
	EXECUTE format('CREATE TABLE every_type (id int PRIMARY KEY, touched int, %s)',
		(SELECT string_agg(format('%I %s, %I %2$s[]', type, type, type || ' array'), ', ' ORDER BY type) FROM sample));
END
$$;

-- The sixth row has nulls and empty arrays, and the seventh only nulls.
CREATE PROCEDURE add_every_type(first int) LANGUAGE plpgsql SET datestyle = 'ISO, MDY' SET intervalstyle = postgres AS $$
BEGIN
	FOR n IN 1..6 LOOP
		EXECUTE format('INSERT INTO every_type VALUES (%s, 0, %s)', first + n - 1, (
			SELECT string_agg(format('%L, %L', samples[n], CASE WHEN n = 6 THEN '{}'
				ELSE format(CASE type WHEN 'box' THEN '{%s;%s}' ELSE '{%s,%s}' END,
					coalesce(to_json(samples[n])::text, 'NULL'), coalesce(to_json(samples[1])::text, 'NULL')) END), ', ' ORDER BY type)
			FROM sample));
	END LOOP;
	INSERT INTO every_type (id) VALUES (first + 6);
END
$$;
