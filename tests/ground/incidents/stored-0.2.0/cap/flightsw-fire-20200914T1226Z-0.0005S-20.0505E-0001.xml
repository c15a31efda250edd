<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>flightsw-fire-20200914T1226Z-0.0005S-20.0505E-0001</identifier>
  <sender>flightsw</sender>
  <sent>2020-09-14T12:26:40-00:00</sent>
  <status>Actual</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <incidents>fire-20200914T1226Z-0.0005S-20.0505E</incidents>
  <info>
    <category>Fire</category>
    <event>Fire</event>
    <urgency>Immediate</urgency>
    <severity>Unknown</severity>
    <certainty>Likely</certainty>
    <headline>Fire detected</headline>
    <description>Detected automatically near 0.0005 S, 20.0505 E, in the pass made.</description>
    <parameter><valueName>tier</valueName><value>likely</value></parameter>
    <parameter><valueName>standing</valueName><value>false</value></parameter>
    <parameter><valueName>confirmed</valueName><value>true</value></parameter>
    <parameter><valueName>footprint_ha</valueName><value>1.2321</value></parameter>
    <parameter><valueName>frp_mw</valueName><value>10.0</value></parameter>
    <area>
      <areaDesc>Near 0.0005 S, 20.0505 E</areaDesc>
      <polygon>0.000000,20.050000 -0.001000,20.050000 -0.001000,20.051000 0.000000,20.051000 0.000000,20.050000</polygon>
    </area>
  </info>
</alert>
