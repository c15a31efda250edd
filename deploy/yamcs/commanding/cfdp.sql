-- run.sh fills in the APID. A PDU goes up as telecommand (133,3), and comes down 33 bytes into report (133,2).
create stream cfdp_in as select substring(packet, 33) as pdu from tm_realtime where extract_ushort(packet, 7) = 34050
create stream cfdp_out (gentime TIMESTAMP, entityId long, seqNum int, pdu binary)
insert into tc_realtime select gentime, 'cfdp-service' as origin, seqNum, '/flightsw/upload' as cmdName, unhex('@PACKET_ID@C00000002085030000') + pdu as binary from cfdp_out
