-- The coordinator has an errand finish what these tables say is under way.

CREATE TRIGGER changed AFTER INSERT ON repcoord.tenant_move
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT ON repcoord.tenant_leftover
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE ON repcoord.held_tenant
	FOR EACH ROW WHEN (NEW.state = 'purging') EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.tenant_move ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.tenant_leftover ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.held_tenant ENABLE ALWAYS TRIGGER changed;
