-- For pgbench on a worker: one of its customers uses the service, or customer 1, wherever that lives.
-- The worker's own ledger has what it has accepted.
DO $$
DECLARE
	customer int := CASE WHEN random() < 0.5 THEN 1 ELSE (SELECT id FROM customers ORDER BY random() LIMIT 1) END;
	event bigint;
BEGIN
	INSERT INTO usage_events (customer_id, metric, quantity) VALUES (customer, 'api_calls', 1 + random() * 99) RETURNING id INTO event;
	INSERT INTO demo.ledger VALUES (event, customer);
EXCEPTION WHEN SQLSTATE '55R10' THEN
	NULL; -- another worker serves it
END
$$;
