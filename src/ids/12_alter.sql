-- Our own way past the guard on managed sequences.

CREATE FUNCTION repcoord.alter_sequence(seq regclass, options text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_alter_sequence';
