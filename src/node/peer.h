/*-------------------------------------------------------------------------
 *
 * peer.h
 *	  Reaching other nodes from a call.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_NODE_PEER_H
#define RC_NODE_PEER_H

#include "remote/connection.h"

extern bool rc_dsn_is_confined(const char *dsn);
extern RcConnectOptions rc_peer_options(const char *dsn, const char *label);

#endif /* RC_NODE_PEER_H */
