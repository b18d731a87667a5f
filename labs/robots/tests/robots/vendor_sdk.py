"""Works the emulated bus with Feetech's own SDK. First it does what the driver does, so the bytes can be compared."""

import sys

import scservo_sdk as sdk

IDS, GOALS = range(1, 7), [2374, 1722, 2048, 2700, 1396, 2211]
sdk.port_handler.LATENCY_TIMER = 1000  # Milliseconds: the machine may be loaded.
port = sdk.PortHandler(sys.argv[1])
assert port.setBaudRate(1_000_000)
bus = sdk.sms_sts(port)


def read_all(start, length, address):
    group = sdk.GroupSyncRead(bus, start, length)
    for servo in IDS:
        group.addParam(servo)
    assert group.txRxPacket() == sdk.COMM_SUCCESS
    return [group.getData(servo, address, 2) for servo in IDS]


def positions():
    return read_all(sdk.SMS_STS_TORQUE_ENABLE, 20, sdk.SMS_STS_PRESENT_POSITION_L)


assert [bus.scs_tohost(word, 11) for word in read_all(sdk.SMS_STS_OFS_L, 3, sdk.SMS_STS_OFS_L)] == [-100] * 6
assert positions() == [2048] * 6
torque = sdk.GroupSyncWrite(bus, sdk.SMS_STS_TORQUE_ENABLE, 1)
for servo, goal in zip(IDS, GOALS, strict=True):
    bus.SyncWritePosEx(servo, goal, 1303, 0)
    torque.addParam(servo, [1])
assert bus.groupSyncWrite.txPacket() == torque.txPacket() == sdk.COMM_SUCCESS
assert positions() == GOALS

assert bus.ping(1) == (777, sdk.COMM_SUCCESS, 0)
assert bus.WritePosEx(1, 1000, 500, 0) == (sdk.COMM_SUCCESS, 0)
assert bus.ReadPosSpeed(1) == (1000, -652, sdk.COMM_SUCCESS, 0)
assert "Overheat" in bus.getRxPacketError(bus.ReadPos(4)[2])
assert bus.ping(9)[1] == sdk.COMM_RX_TIMEOUT
