"""Sites and areas from GIS files, Google Earth and spreadsheets."""
