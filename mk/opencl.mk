# The ICD loader finds the drivers at run time, so linking it asks nothing of the machine.
DAEMON_LIBS += -lclblast -lOpenCL
