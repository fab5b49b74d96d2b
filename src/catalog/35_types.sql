-- Types as the protocol gives them.  See catalog/types.c.

CREATE FUNCTION repcoord.wire_type(type oid, typmod int) RETURNS int[]
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_wire_type';

CREATE FUNCTION repcoord.type_fits(wire_type oid, wire_typmod int, type oid, typmod int)
	RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_type_fits';
