-- This follows the gates, since a view keeps to its function through a change of name.

CREATE VIEW repcoord.mirrors AS SELECT * FROM repcoord.mirror_rows();
